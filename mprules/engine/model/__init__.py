"""What a user builds: variables, factors, plates and data, checked as they are added."""
