# @package _global_
# Learns the demo's synthetic language in seconds. Too small for a real one.
vocab:
  size: 2000
model:
  encoder_layers: 1
  decoder_layers: 1
  width: 64
  feed_forward: 128
  heads: 4
  dropout: 0
  attention_dropout: 0
  activation_dropout: 0
  lr: 1e-2
  schedule: linear
  warmup: 100
  updates: 500
  update_tokens: 1000
  max_length: 64
launcher:  # one such job leaves a GPU mostly idle
  train: {jobs_per_gpu: 4}
  translate: {jobs_per_gpu: 4}
