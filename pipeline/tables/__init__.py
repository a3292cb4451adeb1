"""Users and items: their identities and features."""
