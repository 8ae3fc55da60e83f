# @package _global_
# For a laptop's processor and a corpus of some 100,000 short pairs.
vocab:
  size: 4000
model:
  encoder_layers: 2
  decoder_layers: 2
  width: 128
  feed_forward: 512
  heads: 4
  dropout: 0
  attention_dropout: 0
  activation_dropout: 0
  lr: 5e-3
  schedule: linear
  warmup: 300
  updates: 3000
  update_tokens: 2000
  max_length: 128
decode:
  length_penalty: 1.5  # a model that has met only short sentences ends long ones too early
launcher:  # one such job leaves a GPU mostly idle
  train: {jobs_per_gpu: 4}
  translate: {jobs_per_gpu: 4}
