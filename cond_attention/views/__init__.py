"""What people see of a model: its predictions, their pictures, and the report."""
