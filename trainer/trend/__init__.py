"""What was popular when, and what will be next."""
