"""Results for people and other programs: text for a terminal, HTML, JUnit and spreadsheets."""
