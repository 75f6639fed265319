"""What every served page shares: the local server, its token, the page's frame, and data that follows its files."""
