"""What the user wrote: the task file, its tables and templates, and the plan of calls that they add up to."""
