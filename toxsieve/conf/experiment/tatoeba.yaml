# @package _global_
# A real run that fits a laptop.
defaults:
  - override /model: small

corpus: tatoeba
directions: [eng_Latn-fra_Latn]
