# @package _global_
# For one GPU and a corpus of a few million pairs: the layers of Transformer-base, for a billion tokens.
model:
  encoder_layers: 6
  decoder_layers: 6
  width: 512
  feed_forward: 2048
  heads: 8
  dropout: 0.1
  attention_dropout: 0.1
  activation_dropout: 0.1
  lr: 1e-3
  schedule: linear
  warmup: 2000
  updates: 30000
  update_tokens: 32768
  batch_tokens: 4096
