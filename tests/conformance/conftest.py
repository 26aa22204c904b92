def pytest_terminal_summary(terminalreporter):
    """Print the rows of the published table, and the gaps behind them."""
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    found = [dict(one.user_properties) for one in reports if "counts" in dict(one.user_properties)]
    if found:
        terminalreporter.write_line("| Suite | torch | Agree | Unfit | Gaps | Wrong |")
    for one in sorted(found, key=lambda one: one["counts"][0]):
        terminalreporter.write_line(f"| {' | '.join(map(str, one['counts']))} |")
    for one in found:
        for gap, count in one["gaps"].items():
            terminalreporter.write_line(
                "{} under {}: ".format(*one["counts"]) + f"{count} of {gap}"
            )
