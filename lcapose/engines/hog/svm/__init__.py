"""Linear SVM solvers."""
