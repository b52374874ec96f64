from tdstream_service.cli import main

main()
