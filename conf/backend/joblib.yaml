name: joblib
