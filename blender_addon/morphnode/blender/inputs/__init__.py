"""Reading what feeds a node: pictures, masks, guides and the files behind them."""
