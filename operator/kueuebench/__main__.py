from kueuebench.cli.main import main

main()
