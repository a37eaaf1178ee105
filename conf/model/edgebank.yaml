name: edgebank
