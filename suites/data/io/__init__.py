"""Reading a user's data. A library parses each format, and we give each column its role."""
