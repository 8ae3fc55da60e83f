# @package _global_
# A synthetic corpus with planted mistranslations. It needs no data.
defaults:
  - override /model: tiny

corpus: demo
directions: [eng_Latn-qaa_Latn]
holdout: {valid: 200, test: 200}
# Small enough for any partition. One thread each gives the same figures under every launcher.
launcher:
  prepare: {memory_gb: 2, minutes: 10}
  train: {cpus: 1, memory_gb: 4, minutes: 20}
  translate: {cpus: 1, gpus: 0, memory_gb: 4, minutes: 10}
  score: {memory_gb: 2, minutes: 10}
