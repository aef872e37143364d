"""The quality report of a video: statistics in constant memory, and the page that shows them."""
