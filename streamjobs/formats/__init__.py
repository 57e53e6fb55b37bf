"""What leaves the job: records, a reader's view of them, and tables."""
