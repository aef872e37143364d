"""Search by clothing: embed the people in a collection of photos, and rank them for a query."""
