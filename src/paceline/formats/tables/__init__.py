"""Plain tables of results, as people, spreadsheets and `paceline export` write them."""
