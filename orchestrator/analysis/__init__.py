"""From records to tables, comparisons, findings and scores."""
