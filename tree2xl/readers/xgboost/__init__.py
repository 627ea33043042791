"""XGBoost's dumps, model files and objects."""
