"""The documented commands of `fit`. tests/commands/test_fit.py runs it with a small encoder."""

NOT_RUN = {"the network, for a pretrained model": ["toxsieve fit ", "classifier=head.json"]}
