"""Types that every layer shares. Pure."""
