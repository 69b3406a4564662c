from since.hooks import main

main()
