"""What a user states: operators, domains and conditions."""
