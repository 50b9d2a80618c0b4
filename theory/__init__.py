"""What is studied: models, the rule language and the catalogue of rules."""
