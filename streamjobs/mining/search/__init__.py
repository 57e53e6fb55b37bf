"""The one search for itemsets, with the matrix that it reads and the tables that it writes."""
