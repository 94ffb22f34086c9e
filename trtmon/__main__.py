from trtmon.cli import main

main()
