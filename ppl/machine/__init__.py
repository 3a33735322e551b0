"""Programs that recurse, compiled to blocks of IR and the instructions that join them."""
