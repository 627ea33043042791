"""scikit-learn's tree models, pipelines and wrappers."""
