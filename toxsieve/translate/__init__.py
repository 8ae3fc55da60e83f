"""Machine translation behind one `Translator` interface: fairseq, Hugging Face, chat APIs and files."""
