"""Pictures of a search: as plotly figures, as one HTML page, and as a notebook's output."""
