from dryrig.cli.main import main

main(prog_name="dryrig")
