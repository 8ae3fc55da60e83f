# @package _global_
# The paper's bilingual models. What the paper leaves out is from NLLB's public bilingual recipe.
model:
  encoder_layers: 6
  decoder_layers: 6
  width: 512
  feed_forward: 4096
  heads: 4
  dropout: 0.3
  attention_dropout: 0.2
  activation_dropout: 0.2
  lr: 1e-3
  warmup: 400
  updates: 100000
  update_tokens: 131072
  batch_tokens: 4096
