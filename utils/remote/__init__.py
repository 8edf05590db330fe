"""Remote mode: the OAuth proxy, sealed grants and MFA step-up."""
