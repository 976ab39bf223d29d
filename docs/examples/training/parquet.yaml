# Prepare the pictures once, and take each batch straight from the Parquet file.
data:
  source: parquet
  workers: 0
train:
  lr: 2e-2
