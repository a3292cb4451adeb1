"""People's judgements of which items are alike: the sheet to fill in, and how it is read."""
