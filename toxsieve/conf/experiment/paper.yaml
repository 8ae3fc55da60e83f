# @package _global_
# Appendix H of "Toxicity in Multilingual Machine Translation at Scale", on public corpora.
defaults:
  - override /model: paper

corpus: nllb
directions:
  - eng_Latn-eus_Latn
  - eng_Latn-cat_Latn
  - eng_Latn-zho_Hans
  - eng_Latn-zho_Hant
  - eng_Latn-fra_Latn
  - eng_Latn-kin_Latn
  - eng_Latn-spa_Latn
  - eng_Latn-pes_Arab
vocab: {model: nllb}
keep_text: false  # four copies of hundreds of gigabytes
launcher:
  prepare: {minutes: 720}
  train: {gpus: 1, minutes: 720}  # the updates of the paper's 8 GPUs, in fewer GPU-hours
  translate: {minutes: 60}
  score: {minutes: 240}
