import { Form } from '../fixture/form';

export default function Page() {
  return <Form user="alice" />;
}
