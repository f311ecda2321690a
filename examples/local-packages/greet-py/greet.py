def main():
    print("Hello from Python")
