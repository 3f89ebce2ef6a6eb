from optenh.cli import main

main()
