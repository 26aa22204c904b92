from firstbad.cli import main

main()
