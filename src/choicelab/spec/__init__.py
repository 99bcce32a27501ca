"""What a user writes: expressions, utilities and settings. Nothing here touches a table."""
