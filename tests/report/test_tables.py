from toxsieve.report.tables import Table


def test_markdown_escapes_special_characters():
    texts = ["</script>", "=1+1", "a|b", r"\input{x}", "_no_add_\nx"]
    lines = Table(["text"], [[text] for text in texts]).to_markdown().split("\n")
    expected = [r"\</script\>", "=1+1", r"a\|b", r"\\input{x}", r"\_no_add\_ x"]
    assert [line.strip("| ") for line in lines[2:]] == expected


def test_drop_blank_columns_keeps_labels_and_aligns_groups():
    table = Table(["label", "a", "b"], [["", "", "1"]], groups=["", "x", "y"]).drop_blank_columns()
    assert (table.header, table.rows, table.groups) == (["label", "b"], [["", "1"]], ["", "y"])
