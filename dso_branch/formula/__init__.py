"""The formula language: text, meaning and compiled form. It knows neither SCIP nor torch."""
