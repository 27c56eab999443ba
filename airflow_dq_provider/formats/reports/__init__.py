"""Results for people and for other tools: HTML, CSV and JUnit XML. The pages in Airflow share the templates."""
