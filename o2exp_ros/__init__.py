# Not installed: rosidl owns this file in an installed package. In a checkout, this line lets the
# edited sources find the built `msg` and `srv` modules.
__path__ = __import__("pkgutil").extend_path(__path__, __name__)
