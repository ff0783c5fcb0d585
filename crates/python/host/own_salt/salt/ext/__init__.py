"""Third-party libraries that Salt used to bundle."""
