"""From users' tables to checked arrays: columns, rows, clusters and ties."""
