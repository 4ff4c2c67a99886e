"""What lies behind one run's scores. No table here holds report text."""
