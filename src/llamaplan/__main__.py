from llamaplan.cli import main

main()
